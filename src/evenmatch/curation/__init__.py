"""Curation: finding samples and ids that look wrong, and applying the user's decisions."""
