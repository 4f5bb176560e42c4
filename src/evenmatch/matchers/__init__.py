"""Matchers: what turns a photo into a template, and where its networks come from."""

from evenmatch.matchers.loading import Matcher, load_matcher

__all__ = ["Matcher", "load_matcher"]
