"""Problems that count nonzeros, or penalise them."""
