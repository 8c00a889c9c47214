"""Tables, volumes and pictures to rows, and back."""
