"""From clips to statistics: the loop, its stages, and the choice of a device."""
