"""Voices: tracking one on a call, voiceprints, enrollment, and scoring against the gallery."""
