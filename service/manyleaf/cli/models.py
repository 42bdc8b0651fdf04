"""manyleaf models"""

from manyleaf.cli.remote import Url, connect
from manyleaf.tables.messages import printable


def models(url: Url = None) -> None:
    """List a service's models, with the version that each alias names."""
    with connect(url) as client:
        for name, aliases in client.models().items():
            print(aliases_line(name, aliases))


def aliases_line(name: str, aliases: dict[str, int]) -> str:
    return printable(
        f"{name}: {', '.join(f'{alias} is {own}' for alias, own in sorted(aliases.items()))}"
    )
