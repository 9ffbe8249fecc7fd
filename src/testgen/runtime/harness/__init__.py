"""What stands between a test of any format and its operator: importing, recording, comparing and blaming."""
