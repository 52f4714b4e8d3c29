"""Devices that pods share: NVIDIA cards, by memory and cores or by MIG instance, and Ascend NPUs."""
