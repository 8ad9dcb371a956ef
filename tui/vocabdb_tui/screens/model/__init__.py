"""The screen of one model: a module for each tab."""
