"""What people read: figures, the page, the methods paragraph and text for a terminal."""
