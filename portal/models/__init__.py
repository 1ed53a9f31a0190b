from portal.models.keys import UnlinkedKey
from portal.models.notices import Notice, Subscription, Topic
from portal.models.tokens import Token
from portal.models.users import User

__all__ = ["Notice", "Subscription", "Token", "Topic", "UnlinkedKey", "User"]
