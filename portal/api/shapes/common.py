"""What all answers share."""

from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

Item = TypeVar("Item")
Number = int | float
Cap = Number | Literal["unlimited"] | None


class Shape(BaseModel):
    model_config = ConfigDict(defer_build=True)


class Problem(Shape):
    detail: str
    errors: dict[str, list[str]] = Field(description="By field; blank for the whole request")


class Page(Shape, Generic[Item]):
    items: list[Item]
    count: int | None = Field(description="On all pages; null for a long list of jobs")
    next: str | None = Field(description="The address of the next page")
