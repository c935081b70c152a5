"""EIDP (Chen, Pan and Ming, KDD 2024): two paths over a history of behaviour sets."""

from .model import EIDPConfig, EIDPOracleConfig
