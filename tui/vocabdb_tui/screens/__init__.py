"""A module for each screen and dialog. All but the models list are imported on first use."""
