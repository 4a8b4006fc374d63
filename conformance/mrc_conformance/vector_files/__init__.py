"""The golden vectors as files: their spelling, their schema and their folder."""
