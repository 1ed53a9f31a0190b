"""This package reads `nodeglass.toml` and the NODEGLASS_* variables. It uses no Django."""

from portal.config.home import Home
from portal.config.loader import Config, load, with_clusters
from portal.config.tables import ConfigError

__all__ = ["Config", "ConfigError", "Home", "load", "with_clusters"]
