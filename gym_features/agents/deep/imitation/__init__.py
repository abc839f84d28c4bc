"""The parts of imitation that need torch: richer heads, the LSTM, and experts as SB3 policies."""
