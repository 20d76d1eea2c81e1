"""The resumable stages that turn lists of molecules into labels, and labels into models."""
