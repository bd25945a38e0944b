"""Compiled programs, kept in memory and on disk so that each is traced and compiled once."""
