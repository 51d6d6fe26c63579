from tests.command.fixtures import command, good, in_a_scratch_folder, trouble  # noqa: F401
