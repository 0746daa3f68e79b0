"""The Ryzen AI NPUs: placement, schedules and the simulator."""
