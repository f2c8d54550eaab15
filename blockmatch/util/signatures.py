"""Showing a function's typed keywords to `help()` and notebooks, which do not follow `Unpack`."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar, get_args

Function = TypeVar("Function", bound=Callable[..., Any])


def spelled_out(function: Function) -> Function:
    """For a function that ends in `**options: Unpack[SomeTypedDict]`."""
    signature = inspect.signature(function)
    *own, options = signature.parameters.values()
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in get_args(options.annotation)[0].__annotations__.items()
    ]
    function.__signature__ = signature.replace(parameters=[*own, *keywords])  # type: ignore[attr-defined]
    return function
