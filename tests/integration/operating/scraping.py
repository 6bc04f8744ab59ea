"""Reads the gateway's /metrics."""

from operator_tools import promtool_verdict
from prometheus_client.parser import text_string_to_metric_families


class Scrape:
    """Only of text that promtool accepts."""

    def __init__(self, gateway):
        response = gateway.request("GET", "/metrics")
        assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
        assert promtool_verdict(response.content) == (0, b"")
        self.text = response.text

    def __call__(self, name, /, **labels):
        [value] = [
            sample.value
            for family in text_string_to_metric_families(self.text)
            for sample in family.samples
            if (sample.name, sample.labels) == (f"basalt_{name}", labels)
        ]
        return value
