from scripts import public_surface


def test_nothing_becomes_public_or_stops_being_so_by_accident():
    assert public_surface.surface().splitlines() == public_surface.FILE.read_text("utf-8").splitlines(), (
        "If this is meant, and breaks no released program, run: python -m scripts.public_surface"
    )
