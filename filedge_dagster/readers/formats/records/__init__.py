"""What the formats of named values share: NDJSON, JSON, XML and readers of the user's own."""
