---
# A job goes to the host, and its results come back. All settings are in ../config.yml.
{}
