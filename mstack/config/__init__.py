"""Routes: their schema, the YAML file that holds them, and their prompts."""

from mstack.config.file import Config, find_config, load_config, parse_config
from mstack.config.prompts import bundled, render
from mstack.config.route import Route
from mstack.config.sections import Endpoint

__all__ = ["Config", "Endpoint", "Route", "bundled", "find_config", "load_config", "parse_config", "render"]
