"""These parsers read values that the text and REST backends share."""
