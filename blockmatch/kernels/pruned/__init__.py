"""The engine that SRS and exact search share."""
