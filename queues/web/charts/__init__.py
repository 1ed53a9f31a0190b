"""This package lays out charts. Positions are percentages, so that a drawing fits any width."""
