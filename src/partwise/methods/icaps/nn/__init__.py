"""The iCaps paper's layers and losses."""
