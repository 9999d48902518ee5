"""The file format: schemas, the codec, migrations and the archive."""
