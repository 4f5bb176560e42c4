"""The switches that keep the libraries we build on from calling home."""

import os

TELEMETRY_OFF = {
    "DO_NOT_TRACK": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}


def switch_off_telemetry() -> None:
    """Set the switches in the environment, where child processes inherit them too."""
    os.environ.update(TELEMETRY_OFF)
    # With a proxy set, Prefect would send it even loopback calls, password included.
    named = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if named != "*":
        hosts = dict.fromkeys([*filter(None, named.split(",")), "127.0.0.1", "localhost"])
        os.environ["NO_PROXY"] = os.environ["no_proxy"] = ",".join(hosts)
