"""The bundled models: one bundle in each subfolder."""
