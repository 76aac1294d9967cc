"""The command, the workbench and the demo. They parse, call the API and print."""
