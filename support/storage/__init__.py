"""Users' files, the formats that Tegula stores, and the disk cache."""
