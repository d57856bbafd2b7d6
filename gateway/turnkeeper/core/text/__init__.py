"""The words that agents and chats get."""
