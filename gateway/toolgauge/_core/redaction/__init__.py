"""Removing secrets and personal data from text before it is stored or sent."""
