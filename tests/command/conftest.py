from tests.command.fixtures import command, good, in_a_scratch_folder, pipe_without_reader, shell, trouble  # noqa: F401
