"""The test command, and the Pythons and drivers that it runs on."""
