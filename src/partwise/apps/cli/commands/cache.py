from typing import Annotated

from typer import Option

from partwise.apps.cli import options
from partwise.apps.cli.printing import print_json, print_table
from partwise.core.console import log
from partwise.core.files import human_size
from partwise.core.wording import counted


def cache(
    clear: Annotated[
        bool, Option("--clear", help="Delete the cached features. Models are not affected.")
    ] = False,
    json: options.Json = False,
) -> None:
    """Show or clear the cache of backbone features.

    partwise keeps what the backbone computed for each image, so that training on the same images
    again is faster.
    """
    from partwise.backbones.cache import FeatureCache

    features = FeatureCache.from_environment()
    if clear:
        before = features.usage()
        features.clear()
        log.info("Freed %s.", human_size(before.bytes - features.usage().bytes))
    usage = features.usage()
    if json:
        print_json(usage.to_dict())
        return
    rows = [
        ("Folder", f"{usage.path} (PARTWISE_CACHE moves it)"),
        ("Size", f"{human_size(usage.bytes)} in {counted(usage.entries, 'file')}"),
        ("Limit", f"{human_size(usage.cap_bytes)} (PARTWISE_CACHE_SIZE changes it)"),
    ]
    print_table(rows, text_columns=2)
