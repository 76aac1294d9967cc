"""`train --from`: going on from an earlier model, and keeping what a person has put into it."""
