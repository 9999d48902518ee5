"""Recording of JAX compilations."""

from contextlib import contextmanager

import jax.monitoring


@contextmanager
def record_compilations():
    """Yield a list that receives the name of each function that JAX compiles in the block."""
    function_names = []

    def record_event(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            function_names.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(record_event)
    try:
        yield function_names
    finally:
        jax.monitoring.unregister_event_duration_listener(record_event)
