"""manyleaf models"""

from manyleaf.cli.remote import Url, connect
from manyleaf.tables.messages import printable


def models(url: Url = None) -> None:
    """List a service's models, with the version that each alias names."""
    with connect(url) as client:
        for name, aliases in client.models().items():
            print(aliases_line(name, aliases))


def aliases_line(name: str, aliases: dict[str, int]) -> str:
    listed = ", ".join(f"{alias} is {version}" for alias, version in sorted(aliases.items()))
    return printable(f"{name}: {listed}")
