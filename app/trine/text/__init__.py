"""Translation: from text to tokens, through the decoding engine, and back."""
