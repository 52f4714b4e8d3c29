"""The Volcano Job's controller. `plan` decides from stored objects alone, and `controller` carries that out."""
