"""The tests that each schema must pass."""

import functools
import json
import re

import pytest
import tensorflow as tf
from helpers import Reader, sweep

import tfds_seqfeat as sf
from catalogue import checks, examples, meanings, schemas

SIDE = 224
RECIPE = [sf.RandomResizedCrop(SIDE), sf.RandomFlip()]


def batch_of(reader, source, **arguments):
    (batch,) = reader(source, batch_size=examples.COUNT, seed=1, **arguments)
    return batch


def filled_in(role):
    """Adds what advice leaves to the user: a box format, and that no points swap."""
    if isinstance(role, sf.Points):
        return sf.Points(role.format, mirror=())
    return "XYXY" if role == "BOX_FORMAT" else role


def following_advice(schema, reader, source):
    """Runs the recipe, and does what each refusal says. Gives the batch, refusals and roles."""
    steps, roles, refusals = RECIPE, {}, []
    while True:
        try:
            return batch_of(reader, source, transform=steps, roles=roles), refusals, roles
        except (ValueError, tf.errors.InvalidArgumentError) as error:
            if len(refusals) > len(schema.meaning(*meanings.POINTS)):
                raise
            refusals.append(str(error))
        if pasted := re.search(r"^ *roles=(\{.*\})$", refusals[-1], re.MULTILINE):
            advice = eval(pasted[1], {"sf": sf})
            roles.update({path: filled_in(role) for path, role in advice.items()})
        elif "first bring them to one size with sf.Resize" in refusals[-1]:
            steps = [sf.Resize((SIDE, SIDE)), *RECIPE]
        else:  # Only the values show that points are relative. The error then names the formats.
            found = re.search(r"within 0 to 1.*REL_XY\b.*roles=\{\\?'(.*?)\\?'", refusals[-1])
            assert found, refusals[-1]
            roles[found[1]] = sf.Points("REL_XY", mirror=())


def check_recipe(schema, reader, source):
    """Gives the roles that it took."""
    batch, refusals, roles = following_advice(schema, reader, source)
    checks.check_moved(schema, batch, SIDE)
    for leaf in schema.meaning(meanings.UNFIT):
        assert re.search(f"No role fits .*{leaf.path}.* join", refusals[0])
    needs_a_role = any(
        leaf.meaning not in (meanings.PHOTO, meanings.DATA)
        and not meanings.is_declared(leaf.connector)
        for leaf in schema.leaves.values()
    )
    if not needs_a_role and meanings.dataset_of(schema.name) not in meanings.MAY_BE_ASKED_ABOUT:
        assert not roles
    return roles


def share_of_the_sweep(index, count):
    """Gives the tests of every `count`-th schema. A file of tests stays with one xdist worker."""
    # From the end of the alphabet, so that CI's share has videos, masks and boxes.
    graphs = schemas.unlike_names()[index::count][::-1]

    @pytest.mark.slow
    class Sweep:
        @pytest.fixture(scope="class")
        @classmethod
        def built(cls, real_data, tmp_path_factory):
            return functools.cache(
                lambda name: examples.build(schemas.schema(name), tmp_path_factory.mktemp("data"))
            )

        @pytest.fixture(scope="class")
        @classmethod
        def converted(cls, built, tmp_path_factory):
            return functools.cache(
                lambda name: sf.convert(
                    built(name), data_dir=tmp_path_factory.mktemp("data"), progress=False
                )
            )

        @pytest.mark.parametrize("name", schemas.names()[index::count])
        def test_numpy_and_the_tools(self, built, converted, name):
            schema, source, reader = schemas.schema(name), built(name), Reader("numpy")
            checks.check_unchanged(schema, batch_of(reader, source))
            report = json.loads(sf.inspect(source, progress=False).to_json())
            assert report["examples"] == examples.COUNT
            assert report["fields"].keys() == schema.leaves.keys()
            assert len(sf.show(source).getcolors(1 << 24)) > 16
            checks.check_unchanged(schema, batch_of(reader, converted(name)))

        @pytest.mark.parametrize("name", schemas.names()[index::count])
        def test_the_recipe_in_numpy(self, built, converted, name, tmp_path):
            """Converting must not hide what a leaf is, and must store the roles it is given."""
            schema, source, reader = schemas.schema(name), built(name), Reader("numpy")
            check_recipe(schema, reader, converted(name))
            if roles := check_recipe(schema, reader, source):
                options = {"name": "with_roles", "roles": roles, "progress": False}
                with_roles = sf.convert(source, data_dir=tmp_path, **options)
                checks.check_unchanged(schema, batch_of(reader, with_roles))
                checks.check_moved(schema, batch_of(reader, with_roles, transform=RECIPE), SIDE)

        # Tracing takes seconds, and the graph does not depend on what the leaves are called.
        @pytest.mark.parametrize("name", sweep(graphs, quick=[], in_ci=len(graphs) // 4))
        def test_tensorflow(self, built, name):
            schema, reader = schemas.schema(name), Reader("tf")
            checks.check_unchanged(schema, batch_of(reader, built(name)))
            check_recipe(schema, reader, built(name))

    return Sweep
