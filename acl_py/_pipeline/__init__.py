"""Running graphs: Pipeline, its profile and its tuner."""

from .pipeline import Pipeline as Pipeline
