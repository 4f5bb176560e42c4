"""Audit face matchers for demographic differentials, and correct them."""

from evenmatch.privacy import switch_off_telemetry

switch_off_telemetry()
