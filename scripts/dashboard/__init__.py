"""Drives the dashboard in headless Chromium: for its tests, its picture and its measurement."""
