"""The golden vectors as files: how frames are written in JSON, the schema, and the folder's layout."""
