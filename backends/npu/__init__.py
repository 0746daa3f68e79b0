"""The Ryzen AI NPUs: their declarations, schedules and simulator."""
