---
# The prune playbook fails on a volume that it cannot remove. All settings are in ../config.yml.
{}
