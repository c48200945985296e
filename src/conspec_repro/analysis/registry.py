"""Selection of a schema's subclass by the value of one key."""

from typing import Annotated, Any, Union

from pydantic import Field, GetCoreSchemaHandler, GetPydanticSchema


def select_subclass_by(key: str) -> GetPydanticSchema:
    """Return metadata that validates `Annotated[Base, ...]` as the imported subclass whose literal `key` matches."""

    def build_schema(base: type, handler: GetCoreSchemaHandler) -> Any:
        members = tuple(subclass for subclass in _list_subclasses(base) if key in subclass.model_fields)
        return handler.generate_schema(Annotated[Union[members], Field(discriminator=key)])  # noqa: UP007

    return GetPydanticSchema(build_schema)


def _list_subclasses(base: Any) -> list[Any]:
    return [subclass for child in base.__subclasses__() for subclass in (child, *_list_subclasses(child))]
