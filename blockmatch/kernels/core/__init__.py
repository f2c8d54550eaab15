"""Compiling, caching and vector code."""
